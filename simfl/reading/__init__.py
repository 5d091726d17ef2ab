"""The edge at which files come in: bytes to text, and text to rows or values that know their lines."""
