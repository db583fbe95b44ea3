module github.com/netseq/netseq

go 1.27.0

require (
	github.com/dchest/siphash v1.2.3
	github.com/stretchr/testify v1.12.1
	golang.org/x/sys v0.51.0
)

require go.yaml.in/yaml/v3 v3.0.6 // indirect
