package shop;

import com.baomidou.mybatisplus.annotation.TableName;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import dev.nivis.NivisId;
import java.util.List;
import org.apache.ibatis.annotations.Mapper;
import org.apache.ibatis.annotations.Select;

/** Its ID ends in the low bits of its user's ID, so either one leads to the same table. */
@TableName("orders")
public class Order {
  @NivisId(value = "orders", key = "userId")
  public Long id;

  @NivisId("order-numbers")
  public String orderNumber;

  public Long userId;
  public long cents;

  @Mapper
  public interface Table extends BaseMapper<Order> {
    @Select("SELECT * FROM orders WHERE user_id = #{userId} ORDER BY id DESC LIMIT 100")
    List<Order> latestOf(long userId);
  }
}
