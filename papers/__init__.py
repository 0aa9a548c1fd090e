"""The experiments of the papers that riskcheck builds on, each as one command."""
