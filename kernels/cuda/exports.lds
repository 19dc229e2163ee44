{
  global: OpserveCreateCudaBackend;
  local: *;
};
