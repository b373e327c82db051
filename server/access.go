package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"

	"github.com/backlog-scaler/backlog-scaler/internal/connections"
	"github.com/backlog-scaler/backlog-scaler/internal/kube"
	"github.com/backlog-scaler/backlog-scaler/internal/learned"
	"github.com/backlog-scaler/backlog-scaler/internal/plugins"
	"github.com/backlog-scaler/backlog-scaler/internal/triggers"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// listTimeout is how long the server waits at start to learn of the workloads.
const listTimeout = 20 * time.Second

var stateName = regexp.MustCompile(`^[a-z0-9-]+/[a-z0-9.-]+$`)

// Access is what the admin grants beyond a trigger's own keys.
type Access struct {
	ConfigFile                    string        `name:"config" placeholder:"FILE" help:"Named connections, for connectionRef, and plugins. Changes to it, and to the files that it names, need no restart."`
	NoInlineConnections           bool          `help:"Refuse triggers that do not use a named connection."`
	TriggerAuthentication         bool          `help:"Let a trigger name a TriggerAuthentication of its namespace, and read that and its Secrets from the Kubernetes API."`
	ClusterTriggerAuthentications []string      `placeholder:"NAMES" help:"Let any trigger name these ClusterTriggerAuthentications, and read them and their Secrets from the Kubernetes API."`
	KEDANamespace                 string        `name:"keda-namespace" default:"keda" help:"Where KEDA runs, and so where those Secrets are."`
	Observe                       []string      `placeholder:"NAMESPACES" help:"Read the built-in triggers in these namespaces, or in * for all, and report what the server would do. It changes nothing, and implies --watch-replicas."`
	ObserveDrainTime              time.Duration `default:"60s" help:"The targetDrainTime for that report's estimates."`
	SecretRefresh                 time.Duration `default:"30s" help:"How often each TriggerAuthentication in use is read again."`
	WatchReplicas                 bool          `help:"Watch ScaledObjects and their workloads, so that drain-time mode knows how many replicas are ready, and the sentinel which HPAs an outage has left without our metric."`
	StateDir                      string        `placeholder:"DIR" help:"Keep what drain-time mode learns in this folder, so that it outlasts a restart. Servers may share one."`
	StateConfigmaps               string        `placeholder:"NAMESPACE/PREFIX" help:"Keep it in the ConfigMaps PREFIX-0 to PREFIX-7 instead, which must exist."`
	Kubeconfig                    string        `placeholder:"FILE" help:"Reach the Kubernetes API with this file, instead of as the pod's service account."`
}

func (a Access) check() error {
	switch {
	case a.NoInlineConnections && a.ConfigFile == "":
		return errors.New("--no-inline-connections needs --config, or no trigger could work")
	case a.StateDir != "" && a.StateConfigmaps != "":
		return errors.New("--state-dir conflicts with --state-configmaps; keep one")
	case a.StateConfigmaps != "" && !stateName.MatchString(a.StateConfigmaps):
		return fmt.Errorf("--state-configmaps is %q, but must be a namespace and the start of a name, such as keda/backlog-scaler-state", a.StateConfigmaps)
	case slices.ContainsFunc(a.Observe, func(name string) bool { return name != "*" && validation.IsDNS1123Label(name) != nil }):
		return fmt.Errorf("--observe is %q, but must be * or names of namespaces, with commas between", strings.Join(a.Observe, ","))
	case a.Observe != nil && a.ObserveDrainTime < time.Second:
		return errors.New("--observe-drain-time must be at least 1s")
	case a.readsSecrets() && a.SecretRefresh < time.Second:
		return errors.New("--secret-refresh must be at least 1s")
	}
	return nil
}

func (a Access) readsSecrets() bool {
	return a.TriggerAuthentication || a.ClusterTriggerAuthentications != nil
}

// granted is what an Access has started.
type granted struct {
	triggers.Access
	// workloads is nil without --watch-replicas.
	workloads *kube.Workloads
	// client is nil if nothing uses the Kubernetes API.
	client dynamic.Interface
	grants kube.Grants
}

// open starts what the flags grant. stop ends it, and waits for that.
func (a Access) open(list []scalers.Scaler, security Security, log *slog.Logger, metrics prometheus.Registerer) (access granted, stop func(), err error) {
	if err := a.check(); err != nil {
		return access, nil, err
	}
	var store *connections.Store
	listed := plugins.NewSet(triggers.ServerKeys(), log)
	defer func() {
		if err != nil {
			listed.Update(nil)
		}
	}()
	if a.ConfigFile != "" {
		if store, err = connections.Load(a.ConfigFile, list, listed.Update, log); err != nil {
			return access, nil, err
		}
	}
	var client dynamic.Interface
	if a.WatchReplicas = a.WatchReplicas || a.Observe != nil; a.readsSecrets() || a.WatchReplicas || a.StateConfigmaps != "" {
		if client, err = kube.NewClient(a.Kubeconfig); err != nil {
			return access, nil, err
		}
	}
	metrics.MustRegister(configValid(store), listed)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	access.NamedOnly, access.client = a.NoInlineConnections, client
	access.grants = kube.Grants{Namespaced: a.TriggerAuthentication, Cluster: a.ClusterTriggerAuthentications, KEDANamespace: a.KEDANamespace, Admits: security.Admits}
	if store != nil {
		access.Connections, access.Plugins = store, listed
		running.Go(func() { store.Run(ctx) })
	}
	if a.readsSecrets() {
		authentications := kube.NewAuthentications(client, access.grants, a.SecretRefresh, log)
		access.Authentications = authentications
		running.Go(func() {
			<-ctx.Done()
			authentications.Close()
		})
	}
	access.Learned = learned.New(ctx, a.medium(client), log)
	metrics.MustRegister(stateFailing(access.Learned))
	running.Go(func() { access.Learned.Run(ctx) })
	if a.WatchReplicas {
		workloads := kube.NewWorkloads(client, log)
		access.Workloads, access.workloads = workloads, workloads
		running.Go(func() { workloads.Run(ctx) })
		listing, done := context.WithTimeout(ctx, listTimeout)
		defer done()
		workloads.Wait(listing)
	}
	return access, func() {
		cancel()
		running.Wait()
		listed.Update(nil)
	}, nil
}

// medium is nil if what is learned is not stored.
func (a Access) medium(client dynamic.Interface) learned.Medium {
	if namespace, prefix, given := strings.Cut(a.StateConfigmaps, "/"); given {
		return kube.ConfigMaps{Client: client, Namespace: namespace, Prefix: prefix}
	} else if a.StateDir != "" {
		return learned.Dir(a.StateDir)
	}
	return nil
}

func stateFailing(store *learned.Store) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "backlog_scaler_state_failing",
		Help: "1 while a part of the learned state cannot be read or stored, otherwise 0.",
	}, func() float64 {
		if store.Failing() {
			return 1
		}
		return 0
	})
}

// configValid is 1 for a server with no config file, so that one alert suits all.
func configValid(store *connections.Store) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "backlog_scaler_config_valid",
		Help: "0 while the config file is bad and an older one is in use, otherwise 1.",
	}, func() float64 {
		if store != nil && !store.Valid() {
			return 0
		}
		return 1
	})
}
