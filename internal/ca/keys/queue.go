package keys

import "sync"

// Overlap is how many callers may usefully wait for a key that is in no file, and so the size of a batch.
const Overlap = 256

// A queue joins the requests that arrive during one call into the next. A run then pays a
// few round trips, and counts little against a quota, however many hosts it has.
type queue struct {
	signAll func(inputs [][]byte) ([][]byte, error)

	// mu guards next, the batch that still takes requests.
	mu   sync.Mutex
	next *batch
	// calling is held during a call, and guards failed. After a failure, nothing is tried again.
	calling sync.Mutex
	failed  error
}

type batch struct {
	inputs, signatures [][]byte
	err                error
	once               sync.Once
}

func (q *queue) sign(input []byte) ([]byte, error) {
	q.mu.Lock()
	if q.next == nil || len(q.next.inputs) == Overlap {
		q.next = &batch{}
	}
	b, i := q.next, len(q.next.inputs)
	b.inputs = append(b.inputs, input)
	q.mu.Unlock()
	if b.once.Do(func() { q.send(b) }); b.err != nil {
		return nil, b.err
	}
	return b.signatures[i], nil
}

func (q *queue) send(b *batch) {
	q.calling.Lock()
	defer q.calling.Unlock()
	q.mu.Lock()
	if q.next == b {
		q.next = nil
	}
	q.mu.Unlock()
	if q.failed == nil {
		b.signatures, q.failed = q.signAll(b.inputs)
	}
	b.err = q.failed
}
