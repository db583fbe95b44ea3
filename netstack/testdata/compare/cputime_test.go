package integration

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/waiter"
)

func readCPUTime() time.Duration {
	var u syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

func median(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }

// A sampler runs a batch of operations, and returns the mean time of one in nanoseconds.
type sampler func() float64

// compareVariants takes b.N pairs of samples, in alternating order, and reports medians.
func compareVariants(b *testing.B, newSampler func(stackVariant) sampler) {
	samplers := [2]sampler{newSampler(upstreamVariant), newSampler(patchedVariant)}
	var times [2][]float64
	var ratios []float64
	for round := 0; b.Loop(); round++ {
		for _, i := range [2]int{round % 2, 1 - round%2} {
			times[i] = append(times[i], samplers[i]())
		}
		ratios = append(ratios, times[0][round]/times[1][round])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[0]), "upstream-ns")
	b.ReportMetric(median(times[1]), "patched-ns")
	b.ReportMetric(median(ratios), "times-as-fast")
}

// newCPUTimeSampler counts the time of all goroutines, since gVisor processes segments on its own.
func newCPUTimeSampler(batchSize int, operation func()) sampler {
	return func() float64 {
		start := readCPUTime()
		for range batchSize {
			operation()
		}
		return float64(readCPUTime()-start) / float64(batchSize)
	}
}

// BenchmarkConnection opens and resets connections between two stacks of one variant.
func BenchmarkConnection(b *testing.B) {
	for _, f := range []family{v4, v6} {
		for _, name := range []string{"plain", "cookies"} {
			b.Run(f.name+"/"+name, func(b *testing.B) {
				compareVariants(b, func(v stackVariant) sampler {
					server := newHost(b, f, v.options)
					server.setAlwaysUseCookies(name == "cookies")
					return newConnectionSampler(server, v, server.listen(10).accept)
				})
			})
		}
	}
}

// BenchmarkForwardedConnection opens and resets connections to a forwarder, without a flood. The patched one has cookies enabled.
func BenchmarkForwardedConnection(b *testing.B) {
	for _, f := range []family{v4, v6} {
		b.Run(f.name, func(b *testing.B) {
			compareVariants(b, func(v stackVariant) sampler {
				server, accepted := newHost(b, f, v.options), make(chan socket, 1)
				v.installForwarder(server.stack, maxInFlight, newAcceptingHandler(server, accepted))
				return newConnectionSampler(server, v, func() socket { return <-accepted })
			})
		})
	}
}

func newConnectionSampler(server *host, v stackVariant, accept func() socket) sampler {
	client := newHost(server.TB, server.swapAddresses(), v.options)
	connectHosts(server, client)
	return newCPUTimeSampler(500, func() {
		dialed := client.dial()
		accepted := accept()
		dialed.SocketOptions().SetLinger(tcpip.LingerOption{Enabled: true})
		dialed.Close()
		accepted.waitForEvents(waiter.EventHUp)
		accepted.Close()
	})
}

// BenchmarkSYN answers bursts of SYNs with cookies, and reports the time for one SYN.
func BenchmarkSYN(b *testing.B) {
	const burstSize = 64
	for _, f := range []family{v4, v6} {
		b.Run(f.name, func(b *testing.B) {
			compareVariants(b, func(v stackVariant) sampler {
				h := newHost(b, f, v.options)
				h.setAlwaysUseCookies(true)
				h.listen(10)
				var packets [burstSize][]byte
				for i := range packets {
					packets[i] = h.encodePacket(newSYN(uint16(50000 + i)))
				}
				index := 0
				return newCPUTimeSampler(64*burstSize, func() {
					h.injectPacket(packets[index])
					if index = (index + 1) % burstSize; index == 0 {
						for range burstSize {
							h.link.ReadContext(b.Context()).DecRef()
						}
					}
				})
			})
		})
	}
}
