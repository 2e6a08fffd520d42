package natsd

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
)

// Spare ports lie below those that Linux and macOS hand out by themselves.
const firstSparePort, sparePorts = 12_000, 20_000

var (
	spareStart = rand.IntN(sparePorts)
	spareTried atomic.Int64
)

// SparePort returns a free loopback port for a server that must know its port beforehand, or keep it
// across a restart. One that the system chose could meanwhile go to any outgoing connection.
func SparePort() (port int, err error) {
	for range 1000 {
		port = firstSparePort + (spareStart+int(spareTried.Add(1)))%sparePorts
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}
