# PyTorch comes from a folder of the node, which spares each node an image of 2 GB.
- op: add
  path: /spec/components/0/template/spec/template/spec/volumes/-
  value: {name: pytorch, hostPath: {path: /var/lib/sandbox/pytorch}}
- op: add
  path: /spec/components/0/template/spec/template/spec/volumes/-
  value: {name: lib, hostPath: {path: /lib}}
- op: add
  path: /spec/components/0/template/spec/template/spec/volumes/-
  value: {name: lib64, hostPath: {path: /lib64}}
- op: add
  path: /spec/components/0/template/spec/template/spec/containers/0/volumeMounts/-
  value: {name: pytorch, mountPath: /pytorch}
- op: add
  path: /spec/components/0/template/spec/template/spec/containers/0/volumeMounts/-
  value: {name: lib, mountPath: /lib}
- op: add
  path: /spec/components/0/template/spec/template/spec/containers/0/volumeMounts/-
  value: {name: lib64, mountPath: /lib64}

# A pod asks for all of a node's pretend GPUs, so that a verdict on them concerns it.
- op: add
  path: /spec/components/0/template/spec/template/spec/containers/0/resources/limits
  value: {nvidia.com/gpu: 4}
