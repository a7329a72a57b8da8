"""Networks that infer what cannot be measured, and the loop that trains them. Arrays in, arrays out."""
