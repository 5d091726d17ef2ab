"""Codecs, which trade exactness for fewer bytes."""
