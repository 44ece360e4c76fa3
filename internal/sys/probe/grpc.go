package probe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
)

// maxAnswer is more than a page of etcd's largest values.
const maxAnswer = 256 << 20

// ErrNotEtcd means that a listener answered, but not as etcd's client port does.
var ErrNotEtcd = errors.New("it does not answer as etcd does")

// The gRPC status codes that are told apart.
const (
	codeInvalidArgument  = 3
	codePermissionDenied = 7
	codeUnimplemented    = 12
	codeUnauthenticated  = 16
)

// An rpcError is a gRPC status other than OK.
type rpcError struct {
	code int
	text string
}

func (e *rpcError) Error() string { return fmt.Sprintf("it answers %.300q", e.text) }

// Answered reports whether an error is etcd's own word, as against a failure to reach it.
func Answered(err error) bool {
	_, ok := errors.AsType[*rpcError](err)
	return ok
}

// denied reports whether etcd's own access control turned the caller away. A certificate
// without a common name is an invalid argument to it, and an unknown one has no code of its own.
func denied(err error) bool {
	e, ok := errors.AsType[*rpcError](err)
	return ok && (e.code == codePermissionDenied || e.code == codeUnauthenticated || e.code == codeInvalidArgument || e.text == "etcdserver: user name not found")
}

// call makes one gRPC request. The library for that would double the binary that hosts are sent.
func (e *Etcd) call(ctx context.Context, method string, request []byte, header http.Header) (message, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(e.Timeout, 2*DefaultTimeout))
	defer cancel()
	if e.transport == nil {
		e.transport = &http.Transport{TLSClientConfig: e.TLS.Clone(), Protocols: new(http.Protocols), DisableCompression: true}
		e.transport.Protocols.SetHTTP2(true)
	}
	// A message is framed by a byte that says "not compressed", and its length.
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request))), request...)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+e.Address+"/etcdserverpb."+method, bytes.NewReader(frame))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "User-Agent": {"certwright"}}
	maps.Copy(req.Header, header)
	resp, err := e.transport.RoundTrip(req)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	defer resp.Body.Close()
	if frame, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswer)); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	// An answer without a message has its status in the header.
	field := func(name string) string { return cmp.Or(resp.Trailer.Get(name), resp.Header.Get(name)) }
	switch code, err := strconv.Atoi(field("Grpc-Status")); {
	case err != nil || code == codeUnimplemented:
		return nil, ErrNotEtcd
	case code != 0:
		text, _ := url.PathUnescape(field("Grpc-Message"))
		return nil, &rpcError{code, cmp.Or(text, "status "+strconv.Itoa(code))}
	case len(frame) < 5 || frame[0] != 0 || uint64(binary.BigEndian.Uint32(frame[1:])) != uint64(len(frame)-5):
		return nil, ErrNotEtcd
	}
	return decode(frame[5:])
}

// A message is a protocol buffer: each field's values, by the field's number.
type message map[uint64][]value

// A value is a number, or else the bytes of a string or of another message.
type value struct {
	number uint64
	bytes  []byte
}

// The two wire types that etcd's messages use.
const (
	wireNumber = 0
	wireBytes  = 2
)

func decode(data []byte) (message, error) {
	m := message{}
	for len(data) > 0 {
		tag, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, ErrNotEtcd
		}
		number, size := binary.Uvarint(data[n:])
		if size <= 0 {
			return nil, ErrNotEtcd
		}
		switch data = data[n+size:]; {
		case tag&7 == wireNumber:
			m[tag>>3] = append(m[tag>>3], value{number: number})
		case tag&7 == wireBytes && number <= uint64(len(data)):
			m[tag>>3], data = append(m[tag>>3], value{bytes: data[:number:number]}), data[number:]
		default:
			return nil, ErrNotEtcd
		}
	}
	return m, nil
}

// get returns a field that is not repeated, which is zero if it was left out.
func (m message) get(field uint64) value {
	if len(m[field]) == 0 {
		return value{}
	}
	return m[field][len(m[field])-1]
}

// list returns the messages that a field holds.
func (m message) list(field uint64) ([]message, error) {
	all := make([]message, len(m[field]))
	for i, v := range m[field] {
		var err error
		if all[i], err = decode(v.bytes); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func appendNumber(data []byte, field, number uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(data, field<<3|wireNumber), number)
}

func appendBytes(data []byte, field uint64, content []byte) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(data, field<<3|wireBytes), uint64(len(content))), content...)
}
