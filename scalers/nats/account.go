package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
)

// The requests that tell a login its account. NATS 2.9 has only the second.
const (
	userInfo     = "$SYS.REQ.USER.INFO"
	accountStats = "$SYS.REQ.ACCOUNT.PING.STATZ"
)

// checkAccount makes sure that the login leads to the account that the trigger names.
// Another account may well have a stream of the same name. Where the server will not
// tell, the login alone selects the account, and the notes say so.
func (c connection) checkAccount(ctx context.Context, l *link) (notes []string, err error) {
	want := cmp.Or(c.AccountID, c.Account)
	if want == "" {
		return nil, nil
	}
	subject := userInfo
	if strings.HasPrefix(l.conn.ConnectedServerVersion(), "2.9.") {
		subject = accountStats
	}
	var reply struct {
		Data struct {
			ID    string `json:"account"`
			Name  string `json:"account_name"`
			Stats []struct {
				ID string `json:"acc"`
			} `json:"account_statz"`
		} `json:"data"`
	}
	switch err := l.request(ctx, subject, &reply); {
	case errors.Is(err, nats.ErrNoResponders):
		return []string{"The account is not checked, as this server does not tell a login its account."}, nil
	case errors.Is(err, nats.ErrPermissionViolation) && subject == accountStats:
		return []string{"The account is not checked, as NATS 2.9 tells it only to a login that may publish to " + accountStats + "."}, nil
	case err != nil:
		return nil, fmt.Errorf("account: cannot be checked (the login selects the account, so the key may be left out): %w", err)
	}
	account := reply.Data
	if len(account.Stats) == 1 {
		account.ID = account.Stats[0].ID
	}
	if want != account.ID && want != account.Name {
		return nil, fmt.Errorf("account: the login belongs to %.64q, not to %.64q", account.ID, want)
	}
	return nil, nil
}
