package scalers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const (
	// lookupTimeout is short because a server behind a proxy may have no DNS for outside names.
	lookupTimeout = 500 * time.Millisecond
	recheckAfter  = time.Minute
)

var (
	metadataNames = []string{"metadata", "metadata.goog", "metadata.google.internal", "instance-data", "instance-data.ec2.internal"}
	// numericHost matches the spellings that a proxy may read as an IPv4 address, such as 0xa9fea9fe.
	numericHost = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
)

// A guardedProxy picks the proxy that the server's environment names. The dialer
// then sees only the proxy's address, so the target is checked here.
type guardedProxy struct {
	pick    func(*url.URL) (*url.URL, error)
	checked sync.Map // host → time.Time
}

func newGuardedProxy() *guardedProxy {
	return &guardedProxy{pick: httpproxy.FromEnvironment().ProxyFunc()}
}

func (g *guardedProxy) forRequest(request *http.Request) (*url.URL, error) {
	proxy, err := g.pick(request.URL)
	if proxy == nil || err != nil {
		return nil, err
	}
	host := request.URL.Hostname()
	if at, ok := g.checked.Load(host); ok && time.Since(at.(time.Time)) < recheckAfter {
		return proxy, nil
	}
	// A read that is cancelled must not pass for a name that does not resolve.
	if err := checkHost(context.WithoutCancel(request.Context()), host); err != nil {
		return nil, err
	}
	g.checked.Store(host, time.Now())
	return proxy, nil
}

// checkHost applies the address guard to a host that the proxy will resolve. A name
// that does not resolve here passes, as only the proxy may know it.
func checkHost(ctx context.Context, host string) error {
	if ip, err := netip.ParseAddr(host); err == nil {
		return checkIP(ip)
	}
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	if slices.Contains(metadataNames, name) || numericHost.MatchString(name) {
		return fmt.Errorf("a trigger may not reach %q, which may be a cloud metadata address", host)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, ip := range ips {
		if err := checkIP(ip); err != nil {
			return err
		}
	}
	return nil
}
