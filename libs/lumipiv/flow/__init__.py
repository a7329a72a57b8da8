"""Direct numerical simulation of the flow past bodies. Lengths are in body widths D, and speeds in the stream's U."""
