package faults

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// link carries one worker's connections to the servers, and can break them.
type link struct {
	urls []string
	// stalled is write-locked to hold up all traffic without closing anything.
	stalled sync.RWMutex

	mutex sync.Mutex
	open  map[net.Conn]bool
	down  bool
	trap  *trap
}

// trap waits for a message from a server that contains text.
type trap struct {
	text   string
	drop   bool
	sprung chan struct{}
}

func newLink(t *testing.T, servers []string) *link {
	l := &link{open: map[net.Conn]bool{}}
	for _, server := range servers {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		t.Cleanup(func() { listener.Close() })
		l.urls = append(l.urls, "nats://"+listener.Addr().String())
		go func() {
			for {
				worker, err := listener.Accept()
				if err != nil {
					return
				}
				go l.carry(worker, server)
			}
		}()
	}
	return l
}

func (l *link) url() string { return strings.Join(l.urls, ",") }

// setDown cuts the open connections, and says whether new ones are refused from now on.
func (l *link) setDown(down bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.down = down
	for conn := range l.open {
		conn.Close()
	}
	clear(l.open)
}

func (l *link) setTrap(t *trap) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.trap = t
}

func (l *link) admit(conn net.Conn) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.open[conn] = true
	return !l.down
}

// passes springs the trap if the frame is what it waits for.
func (l *link) passes(frame []byte) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	t := l.trap
	if t == nil || !bytes.Contains(frame, []byte(t.text)) {
		return true
	}
	l.trap = nil
	t.sprung <- struct{}{}
	return !t.drop
}

func (l *link) carry(worker net.Conn, address string) {
	defer worker.Close()
	if !l.admit(worker) {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(stalling{l, server}, worker) // either end may be killed
		server.Close()
	}()

	from, to := bufio.NewReaderSize(server, 64<<10), bufio.NewWriterSize(stalling{l, worker}, 64<<10)
	for err == nil {
		var frame []byte
		if frame, err = readFrame(from); err == nil && l.passes(frame) {
			_, err = to.Write(frame)
		}
		if err == nil && from.Buffered() == 0 {
			err = to.Flush()
		}
	}
}

// readFrame reads one line of the NATS protocol, with the message that follows it, if any.
func readFrame(r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadBytes('\n')
	if err != nil || !bytes.HasPrefix(bytes.TrimPrefix(line, []byte("H")), []byte("MSG ")) {
		return line, err
	}
	fields := bytes.Fields(line)
	size, err := strconv.Atoi(string(fields[len(fields)-1]))
	if err != nil {
		return nil, err
	}
	frame := append(line, make([]byte, size+len("\r\n"))...)
	_, err = io.ReadFull(r, frame[len(line):])
	return frame, err
}

// stalling is a writer that waits while its link is stalled.
type stalling struct {
	link *link
	to   io.Writer
}

func (s stalling) Write(p []byte) (int, error) {
	s.link.stalled.RLock()
	s.link.stalled.RUnlock() //nolint:staticcheck // only the waiting matters
	return s.to.Write(p)
}
