"""One representation for every model: features cut into cells, decision graphs, and a head."""
