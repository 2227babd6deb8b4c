"""One module per command. They import only click at the top, so help and completion stay quick."""
