package moduletest

import (
	"bytes"
	"fmt"
)

// MendTar returns data with the checksum of each tar header put right. Without that, a
// fuzzer's every change to a header ends at the checksum.
func MendTar(data []byte) []byte {
	const blockSize, sumAt, sumSize, magicAt = 512, 148, 8, 257
	data = bytes.Clone(data)
	for rest := data; len(rest) >= blockSize; rest = rest[blockSize:] {
		if !bytes.HasPrefix(rest[magicAt:], []byte("ustar")) {
			continue
		}
		copy(rest[sumAt:], bytes.Repeat([]byte(" "), sumSize))
		sum := 0
		for _, b := range rest[:blockSize] {
			sum += int(b)
		}
		copy(rest[sumAt:], fmt.Sprintf("%06o\x00", sum))
	}
	return data
}
