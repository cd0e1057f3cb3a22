"""Page properties: the same few facts of any page or feed, with the reply that they came in."""
