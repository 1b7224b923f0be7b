"""Tables in: files, column schema, label and level coding, and every input check."""
