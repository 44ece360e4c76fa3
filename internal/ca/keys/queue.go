package keys

import "sync"

// Overlap is how many callers may usefully wait for a key that is in no file, and so the size of a batch.
const Overlap = 256

// A queue joins the requests that arrive during one call into the next. A run then pays a
// few round trips, and counts little against a quota, however many hosts it has.
type queue struct {
	signAll func(inputs [][]byte) ([][]byte, error)

	mu sync.Mutex
	// last is the newest batch. It takes requests until it is full or sent.
	last *batch
}

type batch struct {
	inputs, signatures [][]byte
	sent               bool
	err                error
	done               chan struct{}
}

func newQueue(signAll func([][]byte) ([][]byte, error)) *queue {
	none := &batch{sent: true, done: make(chan struct{})}
	close(none.done)
	return &queue{signAll: signAll, last: none}
}

func (q *queue) sign(input []byte) ([]byte, error) {
	q.mu.Lock()
	if before := q.last; before.sent || len(before.inputs) == Overlap {
		q.last = &batch{done: make(chan struct{})}
		go q.send(q.last, before)
	}
	b, i := q.last, len(q.last.inputs)
	b.inputs = append(b.inputs, input)
	q.mu.Unlock()
	if <-b.done; b.err != nil {
		return nil, b.err
	}
	return b.signatures[i], nil
}

// send waits for its turn. After a failure, which has had its retries, nothing more is tried.
func (q *queue) send(b, before *batch) {
	defer close(b.done)
	<-before.done
	q.mu.Lock()
	b.sent = true
	q.mu.Unlock()
	if b.err = before.err; b.err == nil {
		b.signatures, b.err = q.signAll(b.inputs)
	}
}
