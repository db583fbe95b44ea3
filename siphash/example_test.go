package siphash_test

import (
	"fmt"

	"github.com/netseq/netseq/siphash"
)

func ExampleNewKey() {
	k := siphash.NewKey()
	saved := k.Bytes()
	fmt.Println(k, k.Equal(siphash.KeyFromBytes(saved)))
	// Output: siphash.Key(hidden) true
}

func ExampleKey_Sum64() {
	// A fixed key, for reproducible output. Real code calls NewKey.
	key := siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
	fmt.Printf("%x\n", key.Sum64([]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14}))
	// Output: a129ca6149be45e5
}

func ExampleKey_Sum3u32() {
	key := siphash.NewKey()
	fmt.Println(key.Sum3u32(1, 2, 3) == key.Sum64([]byte{1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0}))
	// Output: true
}

func ExampleKey_SumBatch() {
	key := siphash.NewKey()
	sums := make([]uint64, 3)
	key.SumBatch(sums, []byte("oneTWOsix"), 3)
	fmt.Println(sums[1] == key.Sum64([]byte("TWO")))
	// Output: true
}

func ExampleKey_Derive() {
	key := siphash.NewKey()
	host7, host8 := key.Derive(7), key.Derive(8)
	fmt.Println(host7.Equal(key.Derive(7)), host7.Equal(host8))
	// Output: true false
}
