"""Boxes as samples: from a table, from COCO or from Pascal VOC. docs/boxes.md says how to delete this part."""
