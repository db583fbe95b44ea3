// Package security has only tests. Each checks every type that holds a key for
// one class of vulnerability that other network stacks have had.
package security
