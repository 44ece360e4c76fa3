package layout

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

// A Dynamic is the pair that a server makes for the port on which nodes join. The file
// layout.DynamicCert holds it as a Kubernetes Secret in JSON.
type Dynamic struct {
	// PEM has the certificates and then the key. It is empty before the server has made them.
	PEM []byte
	// Static is set if the user supplied the pair, which the server then never replaces.
	Static bool
}

// ParseDynamic reads that file.
func ParseDynamic(data []byte) (Dynamic, error) {
	var secret struct {
		Metadata struct{ Annotations map[string]string }
		Data     map[string][]byte
	}
	// Like the server, this ignores what follows the first value.
	if len(data) > 0 && json.NewDecoder(bytes.NewReader(data)).Decode(&secret) != nil {
		return Dynamic{}, errors.New("it is not a Secret in JSON")
	}
	d := Dynamic{Static: secret.Metadata.Annotations["listener.cattle.io/static"] == "true"}
	if cert := secret.Data["tls.crt"]; len(cert) > 0 {
		d.PEM = slices.Concat(cert, []byte("\n"), secret.Data["tls.key"])
	}
	return d, nil
}
