// Package buildcheck has only tests. They run the go command to check the imports,
// inlining and frame sizes that docs/architecture.md describes.
package buildcheck
