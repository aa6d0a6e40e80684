# A tagger for German traffic reports and tweets, after Schwarzenberg, Hennig and Hemsen. It suits
# corpora of their six types: location, city, street, stop, route and distance.
# Add lists of names with --gazetteer.
lang: de
structure: tree  # A second model types each span, from the whole mention and its sentence.
c2: 2
feature.all_labels_from: 10

features: [
  bias, word, norm, shape, brief, ngram3, ngram4,
  prefix1, prefix2, prefix3, prefix4, prefix5, prefix6,
  suffix1, suffix2, suffix3, suffix4, suffix5, suffix6,
  "norm[-2]", "norm[-1]", "norm[1]", "norm[2]", "suffix3[-1]", "suffix3[1]",
  "brief[-2]", "brief[-1]", "brief[1]", "brief[2]", "shape[-1]", "shape[1]",
  "norm[-2] norm[-1]", "norm[-1] norm[0]", "norm[0] norm[1]", "norm[1] norm[2]",
  "brief[-1] brief[0] brief[1]", "norm[-1] brief[0]", "brief[0] norm[1]",
  # A town's name is a stop in a report on trains, so distant words count.
  "norm[-4..-1]", "norm[1..4]", "norm[-15..-5]", "norm[5..15]",
  pattern, "pattern[-1]", "pattern[1]",
  gazetteer, gazetteer brief, "gazetteer[-2]", "gazetteer[-1]", "gazetteer[1]", "gazetteer[2]",
  "gazetteer[-6..-3]", "gazetteer[3..6]",
  vector, cluster512, "cluster128[-1]", "cluster128[1]",
]

abbreviations:
  -str.: straße
  -pl.: platz
  Hbf: Hauptbahnhof
  Bhf: Bahnhof
  Bf: Bahnhof
  Fernbf: Fernbahnhof
  Hst.: Haltestelle
  Ri.: Richtung
  Rtg.: Richtung
  Richt.: Richtung
  zw.: zwischen
  St.: Sankt
  km: Kilometer

# Each is matched against a sentence's tokens, joined by single spaces.
patterns:
  road: '#?(?:BAB|A|B|L|K|St) ?\d{1,4}[a-z]?'
  line: '(?i)#?(?:S|U|M|RE|RB|IRE|IC|ICE|EC|Linie|Bus|Tram) ?\d{1,5}'
  length: '(?i)(?:\d+(?:[.,]\d+)?|einen?|zwei|drei|vier|fünf|sechs|sieben|acht|neun|zehn|elf|zwölf) ?(?:km|m|kilometern?|metern?)'
  street: '(?i)(?:\w+ - )*#?[\w-]*(?:straße|strasse|str\.?|weg|allee|damm|ring|gasse|chaussee|ufer|brücke|tunnel)'
  station: '#?[A-ZÄÖÜ][\w-]+ (?:- )?#?(?:Hbf|Hauptbahnhof|Bahnhof|Bf|Bhf)\.?'
  junction: '(?:Kreuz|Dreieck|Autobahnkreuz|Autobahndreieck|Anschlussstelle|Ausfahrt|AS|AK|AD) #?[A-ZÄÖÜ][\w-]+(?: [-/] [A-ZÄÖÜ]\w+)*'
  # Places in a report on a road, and in one on trains, look alike but differ in type.
  after-road: '(?<=\d )#?[A-ZÄÖÜ][\w-]+(?= (?:Richtung|-) )'
  between: '(?i:zwischen|zw\.?) (?:\S+ ){1,7}?und #?[A-ZÄÖÜ]\S+'
