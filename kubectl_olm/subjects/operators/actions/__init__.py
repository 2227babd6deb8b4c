"""The actions on an operator's objects, by kind. None is restorable: rollback.py plans how to undo them."""
