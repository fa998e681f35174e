{
 "env": {
  "id": "CartPole-v1"
 },
 "agent": {
  "type": "dqn"
 },
 "replay": {
  "tables": {
   "plain": {
    "max_size": 10
   }
  }
 }
}
