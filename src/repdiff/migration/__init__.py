"""Files that earlier releases wrote, brought to the present formats as they are loaded."""
