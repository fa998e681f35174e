"""All that touches Reverb's compiled module: loading it, its tables and its socket."""
