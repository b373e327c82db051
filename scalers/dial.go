package scalers

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"
)

// metadataAddresses are the clouds' identity services outside the link-local ranges.
var metadataAddresses = []netip.Addr{
	netip.MustParseAddr("fd00:ec2::254"),   // AWS instance metadata
	netip.MustParseAddr("fd00:ec2::23"),    // EKS Pod Identity
	netip.MustParseAddr("fd20:ce::254"),    // Google
	netip.MustParseAddr("168.63.129.16"),   // Azure
	netip.MustParseAddr("100.100.100.200"), // Alibaba
}

// Dialer returns the dialer for any address that comes from a trigger or a
// broker. After resolving the name, it refuses the server's Unix sockets and the
// addresses where clouds hand out the server's identity.
func Dialer() *net.Dialer {
	return &net.Dialer{
		Timeout:   LoginTimeout,
		KeepAlive: 15 * time.Second,
		Control:   func(network, address string, _ syscall.RawConn) error { return checkAddress(network, address) },
	}
}

// Dial is Dialer().DialContext.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return Dialer().DialContext(ctx, network, address)
}

func checkAddress(network, address string) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil || strings.HasPrefix(network, "unix") {
		return fmt.Errorf("a trigger may not use the %s socket %q", network, address)
	}
	return checkIP(target.Addr())
}

func checkIP(ip netip.Addr) error {
	ip = ip.Unmap().WithZone("")
	if ip.IsLinkLocalUnicast() || slices.Contains(metadataAddresses, ip) {
		return fmt.Errorf("a trigger may not reach %s, a link-local or cloud metadata address", ip)
	}
	return nil
}
