"""The public namespaces: which names each API has, and how `import tensorflow` comes to mean them."""
