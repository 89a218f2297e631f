"""The codec: values to codes and back, as ufuncs and as functions that check their arguments."""
