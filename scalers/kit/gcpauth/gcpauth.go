// Package gcpauth turns a connection's keys into Google Cloud access tokens.
package gcpauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"

	"github.com/backlog-scaler/backlog-scaler/internal/standin"
	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

// MonitoringRead is the scope for reading from Cloud Monitoring.
const MonitoringRead = "https://www.googleapis.com/auth/monitoring.read"

// Google is the keys of a Google Cloud login, to embed in a Connection. The
// Connection declares the admin key serverIdentity itself, and passes it in.
type Google struct {
	// ServiceAccountKey is the text of a service account's JSON key.
	ServiceAccountKey      scalers.Secret `key:"credentials" alias:"GoogleApplicationCredentials" help:"The text of a Google service account's JSON key."`
	CredentialsFromEnvFile struct{}       `key:"credentialsFromEnvFile" refuse:"the file is in the workload's pod, not ours; pass its text with credentialsFromEnv or a TriggerAuthentication"`
}

// Given reports whether any key asks for a Google login.
func (k Google) Given() bool { return k.ServiceAccountKey != "" }

// Check reports the mistakes in the keys, without I/O.
func (k Google) Check(serverIdentity bool) error {
	_, err := k.Login(MonitoringRead, serverIdentity)
	return err
}

// A Login is a source of tokens that knows its own project.
type Login struct {
	*bearer.Source
	find    func() (*auth.Credentials, error)
	project string
}

// Login returns a source of tokens for a scope. It does no I/O. Only with
// serverIdentity do its tokens come from the server's environment, files or
// metadata service.
func (k Google) Login(scope string, serverIdentity bool) (*Login, error) {
	options := &credentials.DetectOptions{Scopes: []string{scope}, DisableAsyncRefresh: true}
	login := &Login{}
	switch {
	case serverIdentity && k.Given():
		return nil, scalers.KeyErrorf("serverIdentity", "conflicts with credentials; keep one login").Also("credentials")
	case serverIdentity:
		login.project = os.Getenv("CLOUDSDK_CORE_PROJECT")
		login.find = sync.OnceValues(func() (*auth.Credentials, error) { return serverCredentials(*options) })
	case k.Given():
		found, err := k.serviceAccount(options)
		if err != nil {
			return nil, scalers.KeyErrorf("credentials", "%w", err)
		}
		login.find = func() (*auth.Credentials, error) { return found, nil }
	default:
		return nil, scalers.KeyErrorf("credentials", "give a service account's JSON key with credentialsFromEnv, or use a named connection (connectionRef) that sets serverIdentity").Also("serverIdentity")
	}
	login.Source = bearer.New(login.fetch)
	return login, nil
}

// serviceAccount reads a tenant's key. Google's credential documents can name
// files, commands and URLs, so the SDK gets only the fields below, and signs its
// own tokens with them instead of asking a token service.
func (k Google) serviceAccount(options *credentials.DetectOptions) (*auth.Credentials, error) {
	var key struct {
		Type         string `json:"type"`
		ProjectID    string `json:"project_id"`
		ClientEmail  string `json:"client_email"`
		PrivateKeyID string `json:"private_key_id"`
		PrivateKey   string `json:"private_key"`
	}
	text := strings.TrimPrefix(k.ServiceAccountKey.Reveal(), "\ufeff")
	if json.Unmarshal([]byte(text), &key) != nil {
		return nil, errors.New("is not a JSON object; it takes the text of a service account's key, not a path or base64")
	}
	if key.Type != string(credentials.ServiceAccount) {
		return nil, fmt.Errorf("has the type %.40q, but a trigger may only give a service_account key; for any other login use a named connection (connectionRef) that sets serverIdentity", key.Type)
	}
	if key.ClientEmail == "" {
		return nil, errors.New("has no client_email")
	}
	document, err := json.Marshal(key)
	if err != nil {
		return nil, err
	}
	options.UseSelfSignedJWT = true
	found, err := credentials.NewCredentialsFromJSON(credentials.ServiceAccount, document, options)
	if err != nil {
		return nil, errors.New("has no PEM key in private_key") // the SDK's message could quote it
	}
	return found, nil
}

func (l *Login) fetch(ctx context.Context) (string, time.Time, error) {
	found, err := l.find()
	if err != nil {
		return "", time.Time{}, fmt.Errorf("%w: the server has no Google identity: %w", scalers.ErrLogin, err)
	}
	token, err := found.Token(ctx)
	if err != nil {
		return "", time.Time{}, classify(err)
	}
	return token.Value, token.Expiry, nil
}

// Project returns the project that the credentials belong to, or "" if they name none.
func (l *Login) Project(ctx context.Context) (string, error) {
	if l.project != "" {
		return l.project, nil
	}
	// Finding the server's identity cannot be cancelled, so let Token wait for it.
	if _, err := l.Token(ctx); err != nil {
		return "", err
	}
	found, err := l.find()
	if err != nil {
		return "", err
	}
	if document := found.JSON(); document != nil {
		// The SDK would fall back on the server's environment.
		var key struct {
			ProjectID string `json:"project_id"`
		}
		err := json.Unmarshal(document, &key)
		return key.ProjectID, err
	}
	return found.ProjectID(ctx)
}

// StandIns is a scalers.Migration's, for the keys of Google.
func StandIns(key string, _ map[string]string) []string {
	const account = `{"type": "service_account", "project_id": "stand-in", "client_email": "stand-in@google.invalid", "private_key": %q}`
	return map[string][]string{"credentials": {fmt.Sprintf(account, standin.PrivateKey())}}[key]
}
