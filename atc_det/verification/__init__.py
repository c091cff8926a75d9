"""`verify`: tests the promises on one artifact, and finds the node at fault."""
