package pki

import (
	"bytes"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/textfile"
)

// MaxFileSize is the most that any reader takes. A bundle of all public web
// roots is a fifth of it.
const MaxFileSize = 1 << 20

// typeDER stands in for the block type of a file that is not PEM.
const typeDER = "DER"

var marker = lazy.Regexp(`-----(BEGIN|END) ([A-Z0-9 #.]{1,40})-----`)

// blocks splits a file into its PEM blocks. Unlike [pem.Decode] it does not
// skip a damaged block: a trust bundle that silently lost a CA locks people out.
func blocks(data []byte) ([]*pem.Block, error) {
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", MaxFileSize)
	}
	if isDER(data) {
		return []*pem.Block{{Type: typeDER, Bytes: data}}, nil
	}
	// After cat, a byte-order mark can be in the middle of a file.
	text := strings.ReplaceAll(strings.ReplaceAll(textfile.Decode(data), "\ufeff", ""), "\r", "\n")
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is empty")
	}
	var found []*pem.Block
	for {
		begin := marker().FindStringSubmatchIndex(text)
		if begin == nil {
			break
		}
		kind, rest := text[begin[4]:begin[5]], text[begin[1]:]
		body, after, closed := strings.Cut(rest, "-----END "+kind+"-----")
		if text[begin[2]:begin[3]] != "BEGIN" || !closed {
			return nil, damaged(len(found))
		}
		block, ok := decodeBody(kind, body)
		if !ok {
			return nil, damaged(len(found))
		}
		found, text = append(found, block), after
	}
	// A file may also be cut inside the opening line of its next block.
	tail := strings.TrimSpace(text)
	tail = tail[strings.LastIndexByte(tail, '\n')+1:]
	if strings.Contains(text, "-----BEGIN") || strings.Contains(text, "-----END") ||
		len(tail) > len("---") && strings.HasPrefix("-----BEGIN", tail) {
		return nil, damaged(len(found))
	}
	if len(found) == 0 {
		return nil, errors.New("it is neither PEM nor complete DER")
	}
	return found, nil
}

// Plain reports whether Go's own PEM reader, and so etcd and Kubernetes, find every block
// of a sound file. They skip one after a byte-order mark or with indentation, and take neither DER nor PKCS#7.
func Plain(data []byte) bool {
	found := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if _, wrapped := unwrapPKCS7(block.Bytes); !wrapped {
			found++
		}
	}
	return found > 0 && found == bytes.Count(data, []byte("-----BEGIN "))
}

func damaged(index int) error {
	return fmt.Errorf("its PEM block %d is cut short or damaged", index+1)
}

// isDER reports whether data is a run of complete ASN.1 sequences.
func isDER(data []byte) bool {
	for len(data) > 0 && data[0] == 0x30 {
		rest, err := asn1.Unmarshal(data, new(asn1.RawValue))
		if err != nil {
			return false
		}
		if len(rest) == 0 {
			return true
		}
		data = rest
	}
	return false
}

func decodeBody(kind, body string) (*pem.Block, bool) {
	block := &pem.Block{Type: kind, Headers: map[string]string{}}
	var encoded []byte
	for line := range strings.Lines(body) {
		if name, value, ok := strings.Cut(line, ":"); ok && len(encoded) == 0 {
			block.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
			continue
		}
		for field := range strings.FieldsSeq(line) {
			encoded = append(encoded, field...)
		}
	}
	var err error
	block.Bytes, err = base64.StdEncoding.AppendDecode(nil, encoded)
	return block, err == nil && len(block.Bytes) > 0
}

func encodeBlock(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
