package launch

import (
	"bytes"
	"compress/gzip"
	"context"
	"os"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// An upload is a binary as it travels. Size is its length once unpacked.
type upload struct {
	data []byte
	size int
}

// All hosts of a platform share one upload, compressed once.
var uploads = struct {
	sync.Mutex
	made map[[3]string]upload
}{made: map[[3]string]upload{}}

func uploadFor(ctx context.Context, name, platform, encoding string) (upload, error) {
	uploads.Lock()
	defer uploads.Unlock()
	key := [3]string{name, platform, encoding}
	if u, ok := uploads.made[key]; ok {
		return u, nil
	}
	path, err := Binary(ctx, name, platform)
	if err != nil {
		return upload{}, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return upload{}, err
	}
	uploads.made[key] = upload{pack(data, encoding), len(data)}
	return uploads.made[key], nil
}

// pack compresses data for the program of that name on a host. Neither valid options nor a buffer can fail.
func pack(data []byte, encoding string) []byte {
	switch encoding {
	case "zstd":
		// It is smaller than gzip's, and a host unpacks it in a third of the time.
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		return w.EncodeAll(data, nil)
	case "gzip":
		// Higher levels take twice as long to save 5%.
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, 2)
		_, _ = w.Write(data)
		_ = w.Close()
		return packed.Bytes()
	}
	return data
}
