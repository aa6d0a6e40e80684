# A tagger for German traffic reports and tweets, after Schwarzenberg, Hennig and Hemsen. It suits
# corpora of their six types: location, city, street, stop, route and distance.
# Add lists of names with --gazetteer. The features are the default ones.
lang: de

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
