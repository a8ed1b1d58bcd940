_target_: examples.higher_lower.Embeddings
width: 16
