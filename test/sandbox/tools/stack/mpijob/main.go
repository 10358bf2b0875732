// Runs the MPI operator's controller. Its own main program listens on port 8080 of every interface,
// which a sandbox cannot allow.
package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/kubeflow/mpi-operator/cmd/mpi-operator/app/options"
	"github.com/kubeflow/mpi-operator/pkg/client/clientset/versioned"
	mpischeme "github.com/kubeflow/mpi-operator/pkg/client/clientset/versioned/scheme"
	"github.com/kubeflow/mpi-operator/pkg/client/informers/externalversions"
	"github.com/kubeflow/mpi-operator/pkg/controller"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	settings := options.NewServerOption()
	settings.AddFlags(flag.CommandLine)
	flag.Parse()
	must(mpischeme.AddToScheme(scheme.Scheme))

	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	must(err)
	config.QPS, config.Burst = float32(settings.QPS), settings.Burst
	client, jobClient := kubernetes.NewForConfigOrDie(config), versioned.NewForConfigOrDie(config)
	caches := informers.NewSharedInformerFactory(client, 0)
	jobCaches := externalversions.NewSharedInformerFactory(jobClient, 0)
	core, forever := caches.Core().V1(), context.Background()

	jobs, err := controller.NewMPIJobController(forever, client, jobClient, nil, nil,
		core.ConfigMaps(), core.Secrets(), core.Services(), caches.Batch().V1().Jobs(), core.Pods(),
		caches.Scheduling().V1().PriorityClasses(), jobCaches.Kubeflow().V2beta1().MPIJobs(), settings)
	must(err)
	caches.Start(forever.Done())
	jobCaches.Start(forever.Done())
	must(jobs.Run(settings.Threadiness, forever.Done()))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
