"""The whole chain from queries to adversarial examples, with a control beside each stage."""
