package main

import (
	"fmt"
	"slices"
	"strings"
)

// A kernel hashes a message of a fixed number of words.
type kernel struct {
	name  string
	words int
	ipv6  bool // the first four words are two addresses, read through pointers
	doc   string

	// sharedPrefix adds a kernel for several messages that differ only in the last word.
	sharedPrefix bool
}

var kernels = []kernel{
	{name: "Hash1", words: 1, doc: "hashes a message of 1 word. A message's last word includes its [Length]."},
	{name: "Hash2", words: 2, doc: "hashes a message of 2 words."},
	{name: "Hash3", words: 3, sharedPrefix: true, doc: "hashes a message of 3 words."},
	{name: "Hash4", words: 4, doc: "hashes a message of 4 words."},
	{name: "Hash5", words: 5, doc: "hashes a message of 5 words."},
	{name: "Hash6", words: 6, sharedPrefix: true, doc: "hashes a message of 6 words."},
	{name: "HashIPv6", words: 5, ipv6: true, doc: "hashes two addresses and a word."},
}

// addressArguments and wordArguments name the arguments that follow the state.
func (k kernel) addressArguments() []string {
	if k.ipv6 {
		return []string{"first", "second"}
	}
	return nil
}

func (k kernel) wordArguments() (names []string) {
	for word := 2 * len(k.addressArguments()); word < k.words; word++ {
		names = append(names, fmt.Sprint("m", word))
	}
	return names
}

func (k kernel) formatParameters() string {
	addresses := ""
	if k.ipv6 {
		addresses = strings.Join(k.addressArguments(), ", ") + " *[16]byte, "
	}
	return fmt.Sprintf("s *State, %s%s uint64", addresses, strings.Join(k.wordArguments(), ", "))
}

func (k kernel) formatArguments() string {
	return "s, " + strings.Join(slices.Concat(k.addressArguments(), k.wordArguments()), ", ")
}

func (k kernel) signature() string { return "(" + k.formatParameters() + ") (h uint64)" }

// formatGoCall is a call of k's portable kernel.
func (k kernel) formatGoCall() string { return "go" + k.name + "(" + k.formatArguments() + ")" }

// formatGoCallAndClear is for 32-bit processors, whose registers can't hold the state.
func (k kernel) formatGoCallAndClear() string {
	return "h = " + k.formatGoCall() + "\nClearFrame()\nreturn"
}

// emitGoEntryPoints writes the exported function of each kernel, for builds without its assembly.
func emitGoEntryPoints(f *file) {
	f.writeLine("package sip")
	for _, k := range kernels {
		fmt.Fprintf(f, "\n// %s %s\nfunc %[1]s%[3]s {\n", k.name, k.doc, k.signature())
		fmt.Fprintf(f, "if spillsState {\n%s\n}\nreturn %s\n}\n", k.formatGoCallAndClear(), k.formatGoCall())
	}
}

// emitAssemblyEntryPoints declares each kernel, and writes the function that its assembly calls as the portable fallback.
func emitAssemblyEntryPoints(f *file) {
	f.writeLine("package sip")
	for _, k := range kernels {
		fmt.Fprintf(f, "\n// %s %s\n//\n//go:noescape\nfunc %[1]s%[3]s\n", k.name, k.doc, k.signature())
		fmt.Fprintf(f, "\nfunc portable%s%s {\n%s\n}\n", k.name, k.signature(), k.formatGoCallAndClear())
	}
}
