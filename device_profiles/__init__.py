"""The shipped board and link profiles."""
