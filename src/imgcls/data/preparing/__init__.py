"""From a listing to data that is decoded, checked, split and encoded. Nothing here knows Lightning."""
