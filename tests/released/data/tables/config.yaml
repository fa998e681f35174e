{
 "replay": {
  "tables": {
   "uniform": {
    "max_size": 100
   },
   "ranked": {
    "max_size": 100,
    "sampler": "prioritized",
    "priority_exponent": 0.5
   }
  }
 }
}
