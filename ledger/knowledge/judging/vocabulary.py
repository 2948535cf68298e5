"""The general English and Chinese words that the rules know. None belongs to one subject."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Role = Literal[
    "word", "name", "quantity", "filler", "verb", "joiner", "negation", "change", "state", "limit"
]


class Token(NamedTuple):
    """Words of one meaning share a `key`. A `negative` one denies it: "closed" is not open."""

    role: Role
    key: str
    negative: bool = False


FILLERS = """
a an the this that these those it its they their them he she his her we our i you your who which
what where when there here of in on at to for from with by as into about around roughly
approximately any each every per so since because if also too still again currently now today
already actually indeed really just very yet anyone but while though however such then own back
please out over under up s say says said confirm confirms confirmed check checked according report
reported believed expected expect total overall planned scheduled due 的 地 得 了 着 过 之 其 该 这
那 此 本 个 们 就 都 也 还 仍 仍然 依然 依旧 目前 当前 现在 现 如今 至今 到现在 实际上 其实 确实
确认 核实 约 大约 大概 左右 共 共有 总共 一共 对 把 被 给 向 从 自 以 按 于 中 里 等 所 并 而 且 但
则 即 次 名 位 家 项 每 任何 相关 进行 方面 情况 状态 预计 据悉 表示 全面 此次 本次 正在 计划 拟
打算
"""
# Auxiliary and light verbs, which show where the subject ends.
VERBS = """
is are was were be been being has have had do does did will would shall can could remain stay
continue keep take took taken last get got give come came include cover contain offer provide use
reach stand stood hold held set carry run ran go went become became 是 为 由 在 有 将 会 已 已经 可
可以 能 能够 达 达到 处于 属于 包括 包含 采用 使用 用 出现 发生 造成 受到 实现 获得 提供 定于 保持
维持 担任 至 到 进入 : =
"""
JOINERS = "and or plus & , 、 和 与 及 以及 或 或者"
NEGATIONS = """
not no never none nobody nothing neither nor without cannot non lack rarely hardly barely seldom 不
没 没有 未 无 非 并非 尚未 未能 无法 不再 毫无 勿 否
"""
# A finding that adds one of these reports a change.
CHANGES = """
postpone delay slip extend shorten revise update change switch replace move relocate transfer rename
promote upgrade downgrade succeed resign instead former formerly previously anymore longer reverse
overturn widen narrow expand wrong incorrect false mistaken erratum retract outdated gone doubt
dispute allegedly rumour untrue obsolete 推迟 延期 延后 延长 缩短 提前至 调整 改为 改成 改由 改用
变为 变更 更换 更名 换成 转为 迁至 迁往 接替 接任 取代 卸任 辞职 离职 升级 降级 修正 更正 修订 扩大
缩小 有误 不实 此前 原先 质疑 辟谣 作废
"""
# Words that look as if they held a negation, a number or a state.
PLAIN = """
未来 非常 不仅 不断 不少 不同 不过 不久 不良 无线 无人机 无论 非洲 是否 十分 一起 一直 统一 一般
一些 一致 停车 会议 大会 协会 能源 性能 功能 用户 费用 中国 中文 中心 地区 地铁 成本 版本 项目 国家
"""

# One meaning a line, which an indented line continues. After "|" come the words that deny it.
STATES = """
open reopen resume restart restore recover online operational working normal normally healthy
 available 开放 开通 恢复 重启 正常 可用 营业 在线 | close shut down offline outage suspend halt
 pause stall stop broken crash unavailable off 关闭 暂停 中断 停止 停运 停产 停业 宕机 瘫痪 下线
 异常
allow permit legal 允许 准许 | ban prohibit forbid forbidden illegal bar 禁止 严禁 不得
require mandatory compulsory must need necessary 必须 须 需 需要 强制 要求 | optional voluntary 可选
 自愿
support compatible 支持 兼容 | incompatible
pass success successful 通过 成功 | fail failure 失败
approve accept grant authorise 批准 获批 核准 接受 同意
release publish launch ship announce 发布 公布 推出 上线 发表
complete finish done 完成 建成 竣工 完工 | incomplete
profit profitable 盈利 | 亏损
intact 完好 | lose lost loss damage 丢失 损坏
safe secure 安全 | dangerous vulnerable 危险
fix patch resolve repair 修复 解决
public 公开 | private secret confidential seal 保密
charge fee 收费 | free 免费
enable 启用 开启 | disable 禁用
admit acknowledge 承认 | deny 否认
enough sufficient 充足 足够 | shortage insufficient 短缺 不足 紧缺
know known 已知 | unknown unclear 未知 不明
"""
# The two sides of a line exclude each other. A finding that adds one is never a restatement.
OPPOSITES = """
rise rose risen increase grow grew grown climb raise gain strengthen improve 上涨 上升 增长 增加
 提高 提升 上调 涨 升 增至 | fall fell fallen decrease decline drop cut reduce shrink weaken worsen
 下跌 下降 减少 降低 下调 回落 下滑 降 跌
cancel discontinue abandon withdraw withdrawn revoke remove scrap abolish deprecate terminate lift
 取消 放弃 撤回 撤销 终止 废除 移除 解除 下架 | reject refuse dismiss 拒绝 否决 驳回
pending experimental beta preview draft propose consider 尚待 有待 草案 内测 公测 试点 | 正式
"""
# Small words that bound a claim. Only a swap within a line is a change.
LIMITS = """
maximum max ceiling cap 最高 最多 上限 至多 不超过 | minimum min least 最低 最少 至少 下限 起码
above more exceed higher greater > ≥ 以上 超过 高于 大于 多于 | below less fewer lower < ≤ 不到 以下
 低于 小于 少于
before until 之前 以前 前 | after 之后 以后 后
all always entire 全部 所有 总是 | most mostly 多数 大部分 | some partly partially sometimes few
 部分 有时 | only solely except 仅 只 只有 限于 除外
may might possibly perhaps 可能 或许 | likely probably | definitely certainly 肯定 必然
daily 每日 每天 | weekly 每周 | monthly 每月 | yearly annual annually 每年
"""
SYNONYMS = """
price cost priced 价格 售价 定价 价
begin began begun start commence 开始 始于 起
end expire deadline 结束 截止 到期 截至
make made manufacture produce build built 制造 生产
develop developer 开发 研发
buy bought purchase acquire acquisition 购买 收购 买 购
sell sold sale 出售 销售 卖 售 销量
death dead die kill fatality 死亡 遇难
lead led head 负责 牵头 主导 带领
affect impact 影响 波及
cause reason 原因 起因
customer client 客户 顾客
employee staff worker 员工 职工
company firm 公司 企业
licence license 许可证 许可
weigh weight heavy heavier mass 重量
pay paid payment 支付 付款
latest newest 最新
than outperform beat surpass 优于 胜过 强于 快于 比
"""
# Nouns whose number says which one is meant, not how much.
_NUMBERED = """
issue pr request ticket bug page chapter section item step line route node server host worker
shard job build run task goal test case cycle round finding fact conclusion paper commit room gate
floor zone site unit batch order service module package product sensor figure table
第 服务器 节点 任务 目标 结论 发现 问题 步骤 方案 编号 订单 模块
"""
NUMBERED = frozenset(_NUMBERED.split())
MEASURE_WORDS = "个人名家次条份套例座台件辆项处种只张笔户行"


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    """Strip English inflections from a lower-case word, crudely but alike for all its forms."""
    if len(word) < 4 or not word.isalpha():
        return word
    word = re.sub(r"(?<=..)ie[sd]$", "y", word)
    word = re.sub(r"(?<![siu])s$", "", word)
    word = re.sub(r"(?<=...)(?:ing|(?<!e)ed)$", "", word)
    word = re.sub(r"(?<=...)e$", "", word)
    word = re.sub(r"(?<=..)([b-df-hj-np-rt-z])\1$", r"\1", word)
    return re.sub(r"(?<=...)iz(?=$|ation)", "is", word)


def _lines(table: str) -> list[list[list[str]]]:
    lines = table.replace("\n ", " ").strip().splitlines()
    return [[side.split() for side in line.split("|")] for line in lines]


def _by_stem() -> dict[str, Token]:
    known = {word: Token("word", word) for word in PLAIN.split()}
    for (words,) in _lines(SYNONYMS):
        known |= dict.fromkeys(map(stem, words), Token("word", words[0]))
    for sides in _lines(STATES):
        for side, words in enumerate(sides):
            known |= dict.fromkeys(map(stem, words), Token("state", sides[0][0], side == 1))
    for sides in _lines(OPPOSITES):
        for words in sides:
            known |= dict.fromkeys(map(stem, words), Token("change", words[0]))
    known |= {stem(word): Token("change", stem(word)) for word in CHANGES.split()}
    known |= {stem(word): Token("verb", word) for word in VERBS.split()}
    return known


def _by_spelling() -> dict[str, Token]:
    small = {word: Token("filler", word) for word in FILLERS.split()}
    small |= {word: Token("joiner", word) for word in JOINERS.split()}
    small |= dict.fromkeys(NEGATIONS.split(), Token("negation", "not", True))
    for sides in _lines(LIMITS):
        for words in sides:
            small |= dict.fromkeys(words, Token("limit", f"{sides[0][0]}:{words[0]}"))
    return small


BY_STEM = _by_stem()
# Matched whole, or "notes" would be "not".
BY_SPELLING = _by_spelling()
