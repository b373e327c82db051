package solace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// SEMP's error codes. Their texts may change, and most come with HTTP status 400.
const (
	codeNotFound     = 6
	codeUnauthorized = 72
)

// queueFields is the queue's select parameter. A broker refuses a name that it
// does not know, so wildcards fetch what only some have: partitionCount, and the
// count of txFlows. The commas must stay unescaped.
const queueFields = "msgs,accessType,durable,egressEnabled,msgSpoolUsage,maxMsgSpoolUsage,averageRxMsgRate,%2ACount,tx%2A"

// maxReply is far above the few dozen fields that a reply holds.
const maxReply = 256 << 10

// A semp makes requests to any broker of one connection.
type semp struct {
	http     *http.Client
	username string
	password scalers.Secret
}

// A refusal is an error from a broker that did accept the login.
type refusal struct{ error }

// A queueReply has a nil for each field that the broker left out.
type queueReply struct {
	Data struct {
		AccessType        string
		Durable           *bool
		EgressEnabled     *bool
		PartitionCount    int
		MaxBindCount      *int
		MsgSpoolUsage     *uint64
		MaxMsgSpoolUsage  uint64
		AverageRxMsgRate  *uint64
		SpooledMsgCount   *uint64
		TxUnackedMsgCount *uint64
	}
	Collections struct {
		Msgs    struct{ Count *uint64 }
		TxFlows struct{ Count *uint32 }
	}
}

// checkVPN returns an error unless the Message VPN is up on the broker.
func (s semp) checkVPN(ctx context.Context, broker, vpn string) error {
	var reply struct{ Data struct{ State string } }
	if err := s.get(ctx, vpnURL(broker, vpn)+"?select=state", "Message VPN "+vpn, &reply); err != nil {
		return err
	}
	if state := reply.Data.State; state != "up" {
		return refusal{fmt.Errorf("the state of Message VPN %s is %.20q, not up", vpn, state)}
	}
	return nil
}

func (s semp) queue(ctx context.Context, broker string, q *queue) (reply queueReply, err error) {
	err = s.get(ctx, vpnURL(broker, q.vpn)+"/queues/"+escape(q.name)+"?select="+queueFields, q.String(), &reply)
	return reply, err
}

func vpnURL(broker, vpn string) string { return broker + "/SEMP/v2/monitor/msgVpns/" + escape(vpn) }

// escape encodes all but letters, digits and -_.~ as SEMP requires, which is more
// than url.PathEscape does.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

func (s semp) get(ctx context.Context, address, object string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.SetBasicAuth(s.username, s.password.Reveal())
	request.Header.Set("Accept", "application/json")
	reply, err := s.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // without the long URL
	} else if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if err := replyError(reply, body, object); err != nil {
		return err
	}
	if err := scalers.DecodeJSON(bytes.NewReader(body), into); err != nil {
		return fmt.Errorf("the reply is not SEMP's: %w", err)
	}
	return nil
}

func replyError(reply *http.Response, body []byte, object string) error {
	var envelope struct {
		Meta struct {
			ResponseCode int
			Error        struct {
				Code        int
				Description string
			}
		}
	}
	_ = scalers.DecodeJSON(bytes.NewReader(body), &envelope) // a gateway's page has no meta
	failure := envelope.Meta.Error
	switch {
	case failure.Code == codeNotFound:
		return refusal{fmt.Errorf("%s was not found", object)}
	case failure.Code == codeUnauthorized:
		return refusal{fmt.Errorf("the login may not read %s; it needs read-only access to the Message VPN", object)}
	case reply.StatusCode == http.StatusUnauthorized, reply.StatusCode == http.StatusTooManyRequests:
		return scalers.StatusError(reply, failure.Description)
	case failure.Code != 0:
		return refusal{fmt.Errorf("SEMP error %d: %.300q", failure.Code, failure.Description)}
	case reply.StatusCode != http.StatusOK:
		return scalers.StatusError(reply, "")
	case envelope.Meta.ResponseCode != http.StatusOK:
		return errors.New("the reply is not SEMP's: its meta.responseCode is not 200")
	}
	return nil
}
