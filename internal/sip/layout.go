package sip

// A Layout tells the batch kernels how to build a message from a record in
// memory, so that tuples and packets need no packing pass. The kernels run on
// little-endian processors only.
//
// A message is loaded in chunks of 16 bytes. The first chunks may be direct: the
// record's first bytes, unmodified. Each of the rest is a shuffle of 16
// contiguous bytes of the record, ORed with a constant.
//
// For example, an IPv6 tuple is 36 bytes: two addresses, then two ports in host
// byte order. Its message has two direct chunks, the addresses. The third chunk
// loads bytes 20 to 35, selects 33, 32, 35 and 34 to put the ports in network byte order,
// and ORs in the length. A kernel does that for each record, and then transposes,
// so that one vector holds the same word of several messages.
type Layout struct {
	stride        int // bytes from one record to the next
	directChunks  int // leading chunks that need no shuffle
	shuffledWords int // message words in the shuffled chunks
	chunks        [3]chunk
}

// A chunk has one load offset and shuffle mask for the even record of a pair, and one for the odd.
// Where a record is under 16 bytes, the even one's load extends into the odd
// one, and the odd one's starts in the even one, so both stay inside the pair.
type chunk struct {
	offset   [2]int // of the load, from the start of the even record
	shuffle  [2][16]byte
	constant [2]uint64
}

// A Field is the next part of a message: size bytes, from offset in the record
// and in steps of step.
type Field struct{ offset, size, step int }

// Bytes is the n bytes at offset, unmodified.
func Bytes(offset, n int) Field { return Field{offset, n, 1} }

// BigEndian16 is the uint16 at offset, in network byte order.
func BigEndian16(offset int) Field { return Field{offset + 1, 2, -1} }

// NewLayout describes records of stride > 0 bytes whose message is fields. The bytes
// of each chunk must be within 16 bytes of the record.
func NewLayout(stride int, fields ...Field) (l Layout) {
	l.stride = stride
	if f := fields[0]; f.offset == 0 && f.step == 1 {
		l.directChunks = f.size / 16
	}

	// List the record offset of each byte of the shuffled chunks.
	sourceOffsets := make([]int, 0, 16*len(l.chunks))
	skip := 16 * l.directChunks
	for _, f := range fields {
		for i := skip; i < f.size; i++ {
			sourceOffsets = append(sourceOffsets, f.offset+i*f.step)
		}
		skip = 0
	}

	l.shuffledWords = len(sourceOffsets)/8 + 1
	for i := range (l.shuffledWords + 1) / 2 {
		l.chunks[i].init(stride, sourceOffsets[16*i:min(16*i+16, len(sourceOffsets))])
	}
	last := l.shuffledWords - 1
	l.chunks[last/2].constant[last%2] = Length(16*l.directChunks + len(sourceOffsets))
	return l
}

func (c *chunk) init(stride int, sourceOffsets []int) {
	start := stride - 16
	for _, s := range sourceOffsets {
		start = min(start, s)
	}
	starts := [2]int{max(start, 0), start}
	if stride < 8 {
		starts[1] = 0 // a pair is under 16 bytes too; see Batch
	}
	for parity, start := range starts {
		c.offset[parity] = parity*stride + start
		c.shuffle[parity] = zeroingShuffle
		for i, s := range sourceOffsets {
			c.shuffle[parity][i] = byte(s - start)
		}
	}
}

// zeroingShuffle is the shuffle mask that gives 16 zero bytes.
var zeroingShuffle = [16]byte{0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80}

// Stride returns the size of a record.
func (l *Layout) Stride() int { return l.stride }

// Or sets bits in the first word of every message's shuffled chunks.
func (l *Layout) Or(bits uint64) { l.chunks[0].constant[0] |= bits }
