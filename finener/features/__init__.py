"""From words to attribute ids. Strings end here."""
