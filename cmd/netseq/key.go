package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
)

// keySize is in bytes, by whether the key is for MD5.
var keySize = map[bool]int{false: 16, true: 64}

var keygenCommand = command{
	name: "keygen", arguments: "[-md5] FILE", summary: "write a new key to a file",
	help: `Writes a random key to FILE as 32 hex digits, readable by you alone. It never
overwrites a file.

  netseq keygen run.key
  netseq keygen -md5 old.key
`,
	define: func(flags *flag.FlagSet) func(console, []string) error {
		md5 := flags.Bool("md5", false, "write the 64-byte secret of gen -md5 instead")
		return func(_ console, args []string) error {
			if len(args) != 1 || args[0] == "-" {
				return newUsageError("keygen takes the name of one new file")
			}
			return writeKey(args[0], keySize[*md5])
		}
	},
}

func generateKey(size int) ([]byte, error) {
	key := make([]byte, size)
	if _, err := io.ReadFull(rand.Reader, key); err != nil {
		return nil, fmt.Errorf("the system's random source failed: %w", err)
	}
	return key, nil
}

func writeKey(path string, size int) error {
	key, err := generateKey(size)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%x\n", key)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path)) // leave no partial key file
	}
	return nil
}

// loadKey generates a key if path is nil.
func loadKey(c console, path *string, md5 bool) (key []byte, err error) {
	if path == nil {
		c.printMessage("netseq gen", "no -key-file, so the key is random and these numbers can't be repeated")
		return generateKey(keySize[md5])
	}
	f, err := os.Open(*path)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	defer f.Close()
	if key, err = parseKey(f, keySize[md5]); err != nil {
		err = fmt.Errorf("key file %s: %w", *path, err)
	}
	return key, err
}

// parseKey's errors quote none of the text, which may be most of a key.
func parseKey(r io.Reader, size int) ([]byte, error) {
	const limit = 64 << 10
	text, err := io.ReadAll(io.LimitReader(r, limit))
	if err != nil || len(text) == limit {
		return nil, cmp.Or(err, errors.New("too large for a key: 64 KiB or more"))
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	key, err := hex.AppendDecode(nil, text)
	switch {
	case errors.As(err, new(hex.InvalidByteError)):
		return nil, fmt.Errorf("contains something other than %d hex digits in ASCII or UTF-8", 2*size)
	case len(text) != 2*size:
		return nil, fmt.Errorf("has %d hex digits; a key has 32, and a secret for -md5 has 128", len(text))
	}
	return key, nil
}

var keyPattern = regexp.MustCompile(`[[:xdigit:]]{24,}`)

// redactKeys removes from message any key that the user passed as a file name or a flow.
func redactKeys(message string) string { return keyPattern.ReplaceAllString(message, "(hidden)") }
