package cluster

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALostConnectionTakesOnlyThoseThatHaveBeenSilentSince(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{changed: make(chan struct{}), open: 3}
		answer := func() *brokerConn {
			socket, _ := net.Pipe()
			conn := &brokerConn{socket: socket}
			time.Sleep(time.Second)
			p.put(conn)
			return conn
		}
		answer()
		taken := time.Now()
		later := answer()
		p.lose(taken)
		assert.Equal(t, []*brokerConn{later}, p.idle)
		assert.Equal(t, 1, p.open)
	})
}
