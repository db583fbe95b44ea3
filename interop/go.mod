module github.com/netseq/netseq/interop

go 1.27.4

require (
	github.com/netseq/netseq v0.0.0
	github.com/soypat/lneto v0.4.0
	github.com/stretchr/testify v1.12.1
	golang.org/x/sys v0.51.0
	gvisor.dev/gvisor v0.0.0-20261224034646-b1507870c4d3
)

require (
	github.com/dchest/siphash v1.2.3 // indirect
	github.com/google/btree v1.1.3 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/exp v0.0.0-20261211212107-2c960c75c82f // indirect
	golang.org/x/time v0.16.0 // indirect
)

replace github.com/netseq/netseq => ../
