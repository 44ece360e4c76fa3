module github.com/certwright/certwright/test

go 1.26.0

godebug x509negativeserial=1

replace github.com/certwright/certwright => ../

require (
	golang.org/x/crypto v0.60.0
	gopkg.in/yaml.v3 v3.0.1
)

require golang.org/x/sys v0.50.0 // indirect
