"""The built-in families that `rewards=` can name. Module `a_b` holds the class `AB`."""
